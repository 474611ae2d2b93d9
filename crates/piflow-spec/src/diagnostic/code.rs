//! The stable names of diagnostics.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The workflow is refused.
    Error,
    Warning,
}

macro_rules! codes {
    ($($variant:ident: $level:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn level(self) -> Level {
                match self {
                    $(Self::$variant => Level::$level,)*
                }
            }
        }
    };
}

codes! {
    UnreadableFile: Error "unreadable-file",
    Limit: Error "limit",
    Syntax: Error "syntax",
    DuplicateKey: Error "duplicate-key",
    UnknownKey: Error "unknown-key",
    MissingKey: Error "missing-key",
    ConflictingKeys: Error "conflicting-keys",
    WrongType: Error "wrong-type",
    UnknownValue: Error "unknown-value",
    BadValue: Error "bad-value",
    BadRegex: Error "bad-regex",
    BadSchema: Error "bad-schema",
    BadWhen: Error "bad-when",
    UnknownTool: Error "unknown-tool",
    UnknownPreset: Error "unknown-preset",
    UnknownScript: Error "unknown-script",
    UnknownChannel: Error "unknown-channel",
    UnknownNode: Error "unknown-node",
    UnknownProfile: Error "unknown-profile",
    DuplicateId: Error "duplicate-id",
    Cycle: Error "cycle",
    SharedOwns: Error "shared-owns",
    TwoProducers: Error "two-producers",
    MissingDep: Error "missing-dep",
    InjectOutsideScope: Error "inject-outside-scope",
    ForbiddenWrite: Error "forbidden-write",
    UnpromotedState: Error "unpromoted-state",
    ParallelSet: Error "parallel-set",
    LiteralSecret: Error "literal-secret",
    ConflictingServers: Error "conflicting-servers",
    JudgeSharesTier: Error "judge-shares-tier",
    BadRerouteTarget: Error "bad-reroute-target",
    OverlappingReroutes: Error "overlapping-reroutes",
    ElidedOutput: Error "elided-output",
    MissingOutput: Error "missing-output",
    SubworkflowCycle: Error "subworkflow-cycle",
    StaleOutline: Error "stale-outline",
    NotAllowed: Error "not-allowed",
    UnknownToken: Error "unknown-token",
    Unchecked: Warning "unchecked",
    NoEffect: Warning "no-effect",
    AlwaysFails: Warning "always-fails",
    NarrowedScope: Warning "narrowed-scope",
    Deprecated: Warning "deprecated",
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
