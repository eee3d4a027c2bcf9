use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// What may stand on either side of something that is found.
const BEFORE: &str = r#"([a-z]{1,9} |"|=|\n|密|\(){0,3}"#;
const AFTER: &str = r#"( [a-z]{1,9}|"|,|\n|密|\)){0,3}"#;

fn found(text: &str) -> Vec<&'static str> {
    ALL.iter().filter(|detector| detector.finds(text)).map(|detector| detector.name).collect()
}

fn grouped(text: &str, separator: &str) -> String {
    text.as_bytes().chunks(4).map(|group| str::from_utf8(group).unwrap()).collect::<Vec<_>>().join(separator)
}

fn luhn_digit(body: &str) -> u32 {
    let digits = body.chars().rev().map(|digit| digit.to_digit(10).unwrap());
    let doubled = |digit: u32| if digit > 4 { 2 * digit - 9 } else { 2 * digit };
    let sum: u32 =
        digits.enumerate().map(|(at, digit)| if at % 2 == 0 { doubled(digit) } else { digit }).sum();
    (10 - sum % 10) % 10
}

fn shaped() -> impl Strategy<Value = (&'static str, String)> {
    let samples = [
        ("private-key", "-{5}BEGIN (RSA |EC |OPENSSH |ENCRYPTED |)PRIVATE KEY-{5}"),
        (
            "api-key",
            "A(K|S)IA[A-Z2-7]{16}|gh[ps]_[A-Za-z0-9]{36}|sk-[A-Za-z0-9]{48}|sk-(proj|ant)-[A-Za-z0-9_-]{90}",
        ),
        ("api-key", "xox[bp]-[0-9]{12}-[a-z0-9]{24}|sk_(live|test)_[A-Za-z0-9]{24}|AIza[A-Za-z0-9_-]{35}"),
        ("mesh-token", "mesh_(owner_)?[A-Z][A-Za-z0-9_-]{42}"),
        ("jwt", r"(eyJ[A-Za-z0-9_-]{20,60}\.){2}[A-Za-z0-9_-]{43}"),
        (
            "password",
            r#"(DB_PASSWORD=|"secret": "|api-key: |Authorization: Bearer )[a-z]{6}[0-9][A-Za-z0-9]{6,20}"#,
        ),
        ("password", r"postgres://[a-z]{0,5}:[a-z]{3}[0-9]@db/x"),
        ("email", r"[a-z][a-z0-9._+]{0,9}@[a-z]{1,9}\.(example|test)"),
        ("phone", r"\+[1-9][0-9] [0-9]{3} [0-9]{6,8}|\([2-9][0-9]{2}\) 555-01[0-9]{2}"),
        ("us-ssn", "[1-5][0-9]{2}-[1-9][0-9]-[1-9][0-9]{3}"),
    ];
    prop::sample::select(samples.to_vec()).prop_flat_map(|(name, shape)| (Just(name), shape))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn each_shape_is_found_wherever_it_stands((name, sample) in shaped(), before in BEFORE, after in AFTER) {
        let text = format!("{before}{sample}{after}");
        prop_assert!(found(&text).contains(&name), "{text}");
    }

    #[test]
    fn a_card_is_found_by_its_check_digit(
        body in "4[0-9]{14}|5[1-5][0-9]{13}|37[0-9]{12}",
        separator in "[ -]?",
        beside in "([0-9]{1,4} )?",
        wrong in 1..10_u32,
    ) {
        let card = |digit: u32| format!("{body}{}", digit % 10);
        let text = format!("{beside}{} {beside}", grouped(&card(luhn_digit(&body)), &separator));
        prop_assert!(found(&text).contains(&"card"), "{text}");
        prop_assert!(found(&card(luhn_digit(&body) + wrong)).is_empty());
    }

    #[test]
    fn an_account_is_found_by_its_check_digits(account in "[0-9]{18}", separator in " ?", after in "( BIC| und)?") {
        // "DE00" as digits.
        let check = 98 - format!("{account}131400").parse::<u128>().unwrap() % 97;
        let text = grouped(&format!("DE{check:02}{account}"), &separator) + &after;
        prop_assert!(found(&text).contains(&"iban"), "{text}");
        let wrong = format!("DE{:02}{account}", (check + 1) % 97);
        prop_assert!(found(&wrong).is_empty());
    }

    #[test]
    fn prose_and_ordinary_values_hold_nothing(
        text in r"(([A-Z]?[a-z]{1,12}|[0-9]{1,3}|20[0-9]{2}-[01][0-9]-[0-3][0-9]|1[0-9]{12}|[a-f][0-9a-f]{39}|v[0-9]\.[0-9]{1,2}\.[0-9])(, |\. |\n| and )){0,40}",
    ) {
        prop_assert_eq!(found(&text), [""; 0], "{}", text);
    }

    #[test]
    fn no_text_makes_a_detector_fail(text in r"(\PC|[0-9 -]{1,30}|[A-Z]{2}[0-9]{2}|token=){0,30}") {
        found(&text);
    }
}

#[test]
fn code_and_placeholders_are_not_secrets() {
    for text in [
        "password = read_password(prompt2)",
        "token: $TOKEN_2024",
        "api_key=<your-key-123>",
        "postgres://user:password@localhost/db",
        "let secret = self.vault.secret;",
        "Authorization: Bearer YOUR_TOKEN_HERE",
        "max_token: 10000000",
        "a risk-assessment-of-the-whole-of-the-project-portfolio",
        "logo@2x.png",
        "4 8 15 16 23 42 4 8 15 16 23 42",
    ] {
        assert_eq!(found(text), [""; 0], "{text}");
    }
}
