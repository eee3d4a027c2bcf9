use proptest::{prelude::*, test_runner::RngSeed};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::*;

fn values() -> impl Strategy<Value = Value> {
    let text = || r#"[a-z"\\\n\t\x01é😀/ ]{0,150}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|n| Value::from(f64::from(n) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn agrees_with_serde(text: &str) -> bool {
    Json::parse(text.to_owned()).is_ok() == serde_json::from_str::<IgnoredAny>(text).is_ok()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_opened_object_is_rebuilt_with_the_same_meaning(value in values(), key in "\\PC{0,8}") {
        let whole = serde_json::json!({ "inner": { key: value } });
        let mut outer = Object::parse_opening(format!("{whole:#}"), &["inner"]).unwrap();
        prop_assert_eq!(&outer.to_json().decode::<Value>().unwrap(), &whole);
        let inner = outer.take_object("inner").unwrap();
        prop_assert_eq!(&inner.to_json().decode::<Value>().unwrap(), &whole["inner"]);
    }

    #[test]
    fn damaged_documents_are_judged_as_serde_judges_them(
        value in values(),
        at: prop::sample::Index,
        damage in r#"["\\{}\[\],:0eE.u\-\x00\n ]?"#,
        removed in 0..3_usize,
    ) {
        let mut text = value.to_string();
        let start = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(start..text.floor_char_boundary(start + removed), &damage);
        prop_assert!(agrees_with_serde(&text), "{text}");
    }

    #[test]
    fn escapes_are_followed_across_blocks(padding in 0..140_usize, tail in r#"(\\{1,5}|"|u00e9|n|x|u1){0,6}""#) {
        let text = format!("\"{}{tail}", "a".repeat(padding));
        prop_assert!(agrees_with_serde(&text), "{text}");
    }

    #[test]
    fn numbers_follow_the_grammar(text in r"[-+019.eE]{1,6}") {
        prop_assert!(agrees_with_serde(&text), "{text}");
    }
}

#[test]
fn values_keep_their_spelling() {
    let text = r#"{"big":123456789012345678901234567890,"exact":1.10,"lone":"\ud800"}"#;
    assert_eq!(Object::parse(text).unwrap().to_json().text(), text);
}

#[test]
fn nesting_is_refused_just_past_the_limit() {
    let nested = |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(Object::parse(nested(MAX_DEPTH)).is_ok());
    assert_eq!(Object::parse(nested(MAX_DEPTH + 1)).unwrap_err(), Malformed::TooDeep);
    assert_eq!(Json::parse("[".repeat(1_000_000)).unwrap_err(), Malformed::TooDeep);
}

#[test]
fn opening_is_refused_just_past_the_limit() {
    let array = |length| Json::of(&vec![0; length]).elements();
    assert_eq!(array(MAX_ENTRIES).unwrap().len(), MAX_ENTRIES);
    assert_eq!(array(MAX_ENTRIES + 1).unwrap_err(), Malformed::TooWide);
}

#[test]
fn a_duplicate_is_found_however_it_is_spelled() {
    let duplicate = Malformed::DuplicateKey("name".into());
    assert_eq!(Object::parse(r#"{"name":1,"n\u0061me":2}"#).unwrap_err(), duplicate);

    let filler: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
    let mut wide =
        Object::parse_opening(format!(r#"{{"p":{{"name":1,{filler}"name":2}}}}"#), &["p"]).unwrap();
    assert_eq!(wide.take_object("p").unwrap_err(), duplicate);
}

#[test]
fn keys_that_other_decoders_would_confuse_are_refused() {
    let check = |text: &'static str| Object::parse(text).unwrap().refuse_lookalikes(&["arguments"]);
    assert!(check(r#"{"arguments":1,"other":2}"#).is_ok());
    assert!(check(r#"{"Arguments":1}"#).is_err());
    assert!(check(r#"{"argumentſ":1}"#).is_err());
}

#[test]
fn a_line_holds_no_break() {
    let mut line = Vec::new();
    Json::parse("{\r\n\"a\": \"b\\n\"\n}").unwrap().write_line(&mut line);
    assert_eq!(line, b"{  \"a\": \"b\\n\" }\n");
}
