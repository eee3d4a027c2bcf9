//! Limits on the use of models, and the record of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetHolder {
    User,
    Group,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Budget {
    /// Prompt and completion tokens in each period, over all models.
    pub tokens: Option<u64>,
    pub per: Period,
    pub requests_per_minute: Option<u32>,
    /// A group's members draw on one budget together, instead of each having one of this size.
    pub shared: bool,
}

/// Of the calendar, in UTC. A week begins on Monday.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    #[default]
    Day,
    Week,
    Month,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetInfo {
    pub holder: BudgetHolder,
    pub name: String,
    pub budget: Budget,
    /// Tokens in this period. Absent where each member of a group has their own count.
    pub spent: Option<u64>,
    pub resets_at: Time,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// How many days in UTC, today included; 30 unless given.
    pub days: Option<u32>,
    /// Only this user. Anyone but an admin sees only their own.
    pub user: Option<String>,
}

/// One principal's use of one model.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageInfo {
    pub user: String,
    pub model: String,
    /// Requests to the provider, of which a chat with tools makes several.
    pub requests: i64,
    /// Those whose tokens are Mesh's estimate, since the provider reported none.
    pub estimated: i64,
    pub prompt_tokens: i64,
    pub completion_tokens: i64,
}

impl fmt::Display for BudgetHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::User => "user",
            Self::Group => "group",
        })
    }
}

impl Period {
    pub const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// The days of the period that holds `day`, each as [`Time::day`] counts them.
    pub fn around(self, day: i64) -> std::ops::Range<i64> {
        let (past, length) = match self {
            Self::Day => (0, 1),
            // 1970 began on a Thursday.
            Self::Week => ((day + 3).rem_euclid(7), 7),
            Self::Month => {
                let date = Time::from_day(day).date();
                (i64::from(date.day()) - 1, date.days_in_month().into())
            }
        };
        day - past..day - past + length
    }
}

impl std::str::FromStr for Period {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let found = Self::ALL.into_iter().find(|period| period.as_str() == text);
        found.ok_or_else(|| crate::Error::invalid("a period is day, week or month"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        let day = |date: &str| serde_json::from_str::<Time>(&format!("\"{date}T23:59:59Z\"")).unwrap().day();
        assert_eq!(Period::Day.around(day("2024-02-29")), day("2024-02-29")..day("2024-03-01"));
        assert_eq!(Period::Week.around(day("2024-03-03")), day("2024-02-26")..day("2024-03-04"));
        assert_eq!(Period::Week.around(day("2024-03-04")).start, day("2024-03-04"));
        assert_eq!(Period::Month.around(day("2024-02-29")), day("2024-02-01")..day("2024-03-01"));
    }
}
