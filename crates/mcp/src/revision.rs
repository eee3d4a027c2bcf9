//! The revisions of the protocol that Mesh speaks.

use mesh_wire::relay::Era;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    /// Many stdio servers still answer with it. Its tools are a subset of later ones'.
    V2024_11,
    V2025_03,
    V2025_06,
    V2025_11,
    V2026_07,
}

impl Revision {
    pub const ALL: [Self; 5] =
        [Self::V2024_11, Self::V2025_03, Self::V2025_06, Self::V2025_11, Self::V2026_07];
    pub const LATEST_LEGACY: Self = Self::V2025_11;
    pub const MODERN: Self = Self::V2026_07;

    pub fn era(self) -> Era {
        if self > Self::LATEST_LEGACY { Era::Modern } else { Era::Legacy }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str().as_bytes() == text)
    }

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11 => "2024-11-05",
            Self::V2025_03 => "2025-03-26",
            Self::V2025_06 => "2025-06-18",
            Self::V2025_11 => "2025-11-25",
            Self::V2026_07 => "2026-07-28",
        }
    }
}
