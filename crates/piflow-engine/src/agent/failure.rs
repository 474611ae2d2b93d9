//! Sorts a provider's error text by what can be done about it.

use std::sync::LazyLock;

use fancy_regex::Regex;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use super::Cause;

static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"rate.?limit|too many requests|overloaded|high demand|at capacity|unavailable",
        r"|\bapi_error|server.?error|internal.?error|network|connection|socket hang up|fetch failed",
        r"|\bE(CONN\w+|TIMEDOUT|AI_AGAIN|NOTFOUND|PIPE)\b|timed? ?out|terminated",
        r"|stream (ended|closed|disconnected)|unable to connect",
    ))
});
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|status |API error:? \(?|rejected \()([45]\d\d)\b"));
static QUOTA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"usage.?limit|quota|allowance|hit your [\w -]{0,20}limit"));
/// Limits that come as a 429, and that only a payment or a new month lifts.
static SPENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"insufficient_quota|spend_limit_(?:reached|exceeded)|credit_balance_exhausted|organization_usage_limit",
    )
});
static EPOCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:resets_?at\W+|\|)(\d{10})\b"));
static INSTANT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)"));
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:again|resets?|retry) (?:in|after) ~?((?:[\d.]+ ?[a-z]+[ ,]*(?:and )?)+)")
});
static DELAY_PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\d.]+) ?(ms|[dhms])"));
/// Codex names the local time, with a date unless that is today.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"again at (?:([a-z]{3} \d\d?)[a-z]{2}, (\d{4}) )?(\d\d?:\d\d [AP]M)")
});

pub fn cause(message: &str, now: Timestamp, zone: &TimeZone) -> Cause {
    let mentions = |words: &Regex| words.is_match(message).unwrap_or(false);
    if mentions(&QUOTA)
        && let Some(reset) = reset_time(message, now, zone).filter(|reset| *reset > now)
    {
        return Cause::UsageLimit { resets_at_ms: reset.as_millisecond().unsigned_abs() };
    }
    let transient = match capture(&STATUS, message).and_then(|status| status.parse().ok()) {
        _ if mentions(&SPENT) => false,
        Some(408 | 409 | 429 | 500..) => true,
        Some(0..500u16) => false,
        None => mentions(&TRANSIENT) || mentions(&QUOTA),
    };
    if transient { Cause::Infra } else { Cause::Other }
}

fn reset_time(message: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let epoch = || Timestamp::from_second(capture(&EPOCH, message)?.parse().ok()?).ok();
    let instant = || INSTANT.find(message).ok()??.as_str().parse().ok();
    let delay = || now.checked_add(duration(capture(&DELAY, message)?)?).ok();
    epoch().or_else(instant).or_else(delay).or_else(|| clock_time(message, now, zone))
}

fn duration(words: &str) -> Option<SignedDuration> {
    let seconds = DELAY_PART.captures_iter(words).flatten().map(|part| {
        let unit = match part[2].to_ascii_lowercase().as_str() {
            "d" => 86_400.0,
            "h" => 3_600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        Some(part[1].parse::<f64>().ok()? * unit)
    });
    SignedDuration::try_from_secs_f64(seconds.sum::<Option<f64>>()?).ok()
}

fn clock_time(message: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let parts = CLOCK.captures(message).ok()??;
    let date = match (parts.get(1), parts.get(2)) {
        (Some(day), Some(year)) => {
            civil::Date::strptime("%b %d %Y", format!("{} {}", day.as_str(), year.as_str())).ok()?
        }
        _ => zone.to_datetime(now).date(),
    };
    let time = civil::Time::strptime("%I:%M %p", &parts[3]).ok()?;
    // The seconds were cut off, so only the end of that minute is certain to be late enough.
    let minute = zone.to_timestamp(date.to_datetime(time)).ok()?;
    minute.checked_add(SignedDuration::from_mins(1)).ok()
}

fn capture<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    Some(pattern.captures(text).ok()??.get(1)?.as_str())
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("the pattern is a constant")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort(message: &str) -> Cause {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        cause(message, "2027-03-01T10:00:00Z".parse().unwrap(), &zone)
    }

    #[test]
    fn passing_trouble_is_infra() {
        for message in [
            r#"429: {"type":"rate_limit_error"}"#,
            "429: Rate limit reached. Please try again in 1.2s.",
            "API Error: 529 busy",
            "OpenAI API error (503): try later",
            "Connection error.",
            "409: try again",
            r#"{"type":"error","error":{"type":"api_error","message":"Something went wrong"}}"#,
            "We’re currently experiencing high demand, which may cause temporary errors.",
            "You have hit your ChatGPT usage limit. Try again in ~0 min.",
        ] {
            assert_eq!(sort(message), Cause::Infra, "{message}");
        }
    }

    #[test]
    fn a_status_outweighs_words_and_other_numbers() {
        for message in [
            "401: no key for network 500",
            "unexpected status 401 Unauthorized: bad key, url: http://127.0.0.1:503/v1/responses",
            r#"429: {"code":"insufficient_quota"}"#,
            r#"{"type":"error","code":"insufficient_quota"}"#,
            r#"429: {"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}"#,
            "the prompt has 512 tokens too many",
        ] {
            assert_eq!(sort(message), Cause::Other, "{message}");
        }
    }

    #[test]
    fn a_usage_limit_carries_its_reset_time() {
        for (message, reset) in [
            ("You have hit your ChatGPT usage limit. Try again in ~120 min.", "03-01T12:00"),
            ("Usage limit reached; resets in 1 day, 2 hours and 5 minutes", "03-02T12:05"),
            ("429: Your quota will reset after 1h30m0s.", "03-01T11:30"),
            (r#"429: {"type":"usage_limit_reached","resets_at":1803902400}"#, "03-01T12:00"),
            ("Monthly allowance used up. Resets at 2027-04-01T00:00:00Z.", "04-01T00:00"),
            ("You’ve hit your usage limit. Try again at 8:00 PM.", "03-01T18:01"),
            ("You’ve hit your usage limit. Try again at Mar 3rd, 2027 9:05 AM.", "03-03T07:06"),
        ] {
            let reset: Timestamp = format!("2027-{reset}Z").parse().unwrap();
            let resets_at_ms = reset.as_millisecond().unsigned_abs();
            assert_eq!(sort(message), Cause::UsageLimit { resets_at_ms }, "{message}");
        }
    }
}
