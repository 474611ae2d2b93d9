//! pi's built-in providers, and the variables that each reads.

/// In the order in which pi picks a default. A provider counts as set up if one of its first list
/// is set; the second list goes along. `*` ends a prefix.
const BUILT_IN: &[(&str, &[&str], &[&str])] = &[
    (
        "amazon-bedrock",
        &[
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_ACCESS_KEY_ID",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        ],
        &["AWS_*"],
    ),
    ("ant-ling", &["ANT_LING_API_KEY"], &[]),
    (
        "anthropic",
        &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_OAUTH_TOKEN",
            "ANTHROPIC_IDENTITY_TOKEN_FILE",
        ],
        &[
            "ANTHROPIC_FEDERATION_RULE_ID",
            "ANTHROPIC_ORGANIZATION_ID",
            "ANTHROPIC_SERVICE_ACCOUNT_ID",
            "ANTHROPIC_WORKSPACE_ID",
        ],
    ),
    ("openai", &["OPENAI_API_KEY"], &[]),
    ("azure", &["AZURE_OPENAI_API_KEY"], &["AZURE_OPENAI_*"]),
    ("openai-codex", &[], &[]),
    ("radius", &["RADIUS_API_KEY"], &[]),
    ("nvidia", &["NVIDIA_API_KEY"], &[]),
    ("deepseek", &["DEEPSEEK_API_KEY"], &[]),
    ("google", &["GEMINI_API_KEY"], &[]),
    (
        "google-vertex",
        &["GOOGLE_CLOUD_API_KEY", "GOOGLE_CLOUD_LOCATION"],
        &["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS"],
    ),
    ("google-ai-ultra", &[], &[]),
    ("github-copilot", &["COPILOT_GITHUB_TOKEN"], &[]),
    ("openrouter", &["OPENROUTER_API_KEY"], &[]),
    ("vercel-ai-gateway", &["AI_GATEWAY_API_KEY"], &[]),
    ("xai", &["XAI_API_KEY"], &[]),
    ("groq", &["GROQ_API_KEY"], &[]),
    ("cerebras", &["CEREBRAS_API_KEY"], &[]),
    ("zai", &["ZAI_API_KEY"], &[]),
    ("zai-coding-cn", &["ZAI_CODING_CN_API_KEY"], &[]),
    ("mistral", &["MISTRAL_API_KEY"], &[]),
    ("minimax", &["MINIMAX_API_KEY"], &[]),
    ("minimax-cn", &["MINIMAX_CN_API_KEY"], &[]),
    ("moonshotai", &["MOONSHOT_API_KEY"], &[]),
    ("moonshotai-cn", &["MOONSHOT_API_KEY"], &[]),
    ("huggingface", &["HF_TOKEN"], &[]),
    ("fireworks", &["FIREWORKS_API_KEY"], &[]),
    ("together", &["TOGETHER_API_KEY"], &[]),
    ("baseten", &["BASETEN_API_KEY"], &[]),
    ("opencode", &["OPENCODE_API_KEY"], &[]),
    ("opencode-go", &["OPENCODE_API_KEY"], &[]),
    ("kimi-coding", &["KIMI_API_KEY"], &[]),
    ("meta", &["META_API_KEY"], &[]),
    ("cloudflare-workers-ai", &["CLOUDFLARE_API_KEY"], &["CLOUDFLARE_ACCOUNT_ID"]),
    (
        "cloudflare-ai-gateway",
        &["CLOUDFLARE_API_KEY"],
        &["CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"],
    ),
    ("qwen-token-plan", &["QWEN_TOKEN_PLAN_TEAM_API_KEY", "QWEN_TOKEN_PLAN_API_KEY"], &[]),
    ("qwen-token-plan-cn", &["QWEN_TOKEN_PLAN_TEAM_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY"], &[]),
    (
        "qwen-token-plan-individual",
        &["QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY", "QWEN_TOKEN_PLAN_API_KEY"],
        &[],
    ),
    (
        "qwen-token-plan-individual-cn",
        &["QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY", "QWEN_TOKEN_PLAN_CN_API_KEY"],
        &[],
    ),
    ("xiaomi", &["XIAOMI_API_KEY"], &[]),
    ("xiaomi-token-plan-cn", &["XIAOMI_TOKEN_PLAN_CN_API_KEY"], &[]),
    ("xiaomi-token-plan-ams", &["XIAOMI_TOKEN_PLAN_AMS_API_KEY"], &[]),
    ("xiaomi-token-plan-sgp", &["XIAOMI_TOKEN_PLAN_SGP_API_KEY"], &[]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(name, ..)| *name)
}

/// The variables that hold a provider's key, and its other variables.
pub fn variables(provider: &str) -> (&'static [&'static str], &'static [&'static str]) {
    let row = BUILT_IN.iter().find(|(name, ..)| *name == provider);
    row.map_or((&[], &[]), |(_, keys, others)| (keys, others))
}
