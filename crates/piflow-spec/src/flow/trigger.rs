//! `trigger` and `trigger_config`.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use piflow_core::plan::{Flow, Trigger};
use piflow_core::token::is_key;

use super::authoring::{FlowSpec, TriggerConfig, TriggerKind};
use super::{Compiler, context, is_name};
use crate::diagnostic::Code;
use crate::source::Cursor;

/// The server answers these itself.
const OWN_COMMANDS: [&str; 1] = ["flow"];

/// When a cron trigger fires. A time of day fires once on both days when the clocks change.
#[derive(Clone, Debug)]
pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// Without a zone, it goes by the machine's.
    pub fn new(cron: &str, zone: Option<&str>) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(cron);
        let zone = zone.map_or_else(|| Ok(TimeZone::system()), TimeZone::get);
        Ok(Self {
            cron: cron.map_err(|it| it.to_string())?,
            zone: zone.map_err(|it| it.to_string())?,
        })
    }

    /// The first firing later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?;
        let next =
            self.cron.find_next_occurrence(&whole.to_zoned_datetime(self.zone.clone()), false);
        next.ok().map(|next| next.timestamp())
    }
}

pub(super) fn lower(
    spec: &FlowSpec,
    flow_at: Cursor<'_>,
    flow: &mut Flow,
    compiler: &mut Compiler<'_>,
) {
    let (none, at) = (TriggerConfig::default(), flow_at.key("trigger_config"));
    let config = spec.trigger_config.as_ref().unwrap_or(&none);
    let given = |text: &Option<String>| {
        text.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from)
    };
    let mut needed = |key: &str, text: &Option<String>| {
        given(text).or_else(|| {
            let message = format!("this trigger needs `trigger_config.{key}`");
            compiler
                .diagnostics
                .report(Code::MissingKey, flow_at.key("trigger"), message)
                .help("add it, or use `trigger: manual`");
            None
        })
    };
    flow.timezone = given(&config.timezone);
    let trigger = match spec.trigger.unwrap_or_default() {
        TriggerKind::Manual => None,
        TriggerKind::TelegramCommand => {
            needed("command", &config.command).map(|command| Trigger::Telegram {
                command: format!(
                    "/{}",
                    command.strip_prefix('/').unwrap_or(&command).to_lowercase()
                ),
            })
        }
        TriggerKind::Cron => needed("cron", &config.cron).map(|cron| {
            let entries = at.key("context").children().filter(|_| config.context.is_some());
            let typed = |(key, at): (Option<&str>, Cursor<'_>)| {
                let value =
                    flow.field(key?).map_or_else(|| at.value(), |it| context::typed(&it.kind, at));
                Some((key?.to_owned(), value))
            };
            Trigger::Cron {
                cron,
                timezone: flow.timezone.clone(),
                context: entries.filter_map(typed).collect(),
            }
        }),
        TriggerKind::Webhook => needed("webhook_path", &config.webhook_path).map(|path| {
            let path = path.strip_prefix("/webhooks/").unwrap_or(&path).trim_matches('/').into();
            Trigger::Webhook { path, secret_env: given(&config.secret_env) }
        }),
        TriggerKind::Event => needed("event", &config.event).map(|event| Trigger::Event { event }),
    };
    flow.trigger = trigger.unwrap_or_default();
    let settings = [
        (&config.cron, "cron", "cron"),
        (&config.command, "command", "telegram_command"),
        (&config.webhook_path, "webhook_path", "webhook"),
        (&config.event, "event", "event"),
    ];
    let idle = settings.into_iter().find(|it| spec.trigger.is_none() && given(it.0).is_some());
    if let Some((_, key, kind)) = idle {
        compiler
            .diagnostics
            .report(
                Code::NoEffect,
                at.name(key),
                format!("`{key}` starts nothing without a `trigger`"),
            )
            .help(format!("add `trigger: {kind}`, or `trigger: manual` to keep it off"));
    }
    check(flow, at, compiler);
}

fn check(flow: &Flow, at: Cursor<'_>, compiler: &mut Compiler<'_>) {
    let mut refuse = |key: &str, message: String, help: &str| {
        compiler.diagnostics.report(Code::BadValue, at.key(key), message).help(help);
    };
    if let Some(zone) = flow.timezone.as_ref().filter(|zone| TimeZone::get(zone).is_err()) {
        refuse(
            "timezone",
            format!("there is no time zone `{zone}`"),
            "use an IANA name, such as `Europe/Berlin`",
        );
    }
    match &flow.trigger {
        Trigger::Manual => {}
        Trigger::Telegram { command } if OWN_COMMANDS.contains(&&command[1..]) => {
            refuse("command", format!("`{command}` is the bot's own command"), "choose another");
        }
        Trigger::Telegram { command } => {
            compiler.check_name(&command[1..], "a command", at.key("command"))
        }
        Trigger::Event { event } => compiler.check_name(event, "an event's name", at.key("event")),
        Trigger::Cron { cron, context, .. } => {
            let help = "write minute, hour, day, month and weekday, such as `0 9 * * 1-5`";
            match Timetable::new(cron, Some("UTC")).map(|it| it.after(Timestamp::UNIX_EPOCH)) {
                Ok(Some(_)) => {}
                Ok(None) => refuse("cron", format!("`{cron}` never fires"), help),
                Err(cause) => {
                    refuse("cron", format!("`{cron}` is not a cron expression: {cause}"), help)
                }
            }
            for mistake in flow.admit(context.clone()).err().into_iter().flatten() {
                refuse(
                    "context",
                    format!("a scheduled run cannot start: {mistake}"),
                    "mend `trigger_config.context`",
                );
            }
        }
        Trigger::Webhook { path, secret_env } => {
            if !path.split('/').all(is_name) {
                let help = "use letters, digits, `-` and `_`, with `/` between the parts";
                refuse("webhook_path", format!("`{path}` cannot be a webhook path"), help);
            }
            if secret_env.as_ref().is_some_and(|name| !is_key(name)) {
                let message = "`secret_env` is not the name of an environment variable";
                let reported =
                    compiler.diagnostics.report(Code::BadValue, at.key("secret_env"), message);
                reported
                    .without_excerpt()
                    .help("name the variable; keep the secret out of the file");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let timetable = Timetable::new(cron, Some(zone)).unwrap();
        let times = std::iter::successors(from.parse().ok(), |time| timetable.after(*time));
        times.skip(1).take(count).map(|time| time.strftime("%m-%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_daily_time_fires_once_when_the_clocks_change() {
        let berlin = |from| firings("30 2 * * *", "Europe/Berlin", from, 2);
        assert_eq!(berlin("2027-03-27T12:00:00Z"), ["03-28 01:00", "03-29 00:30"]);
        assert_eq!(berlin("2027-10-30T12:00:00Z"), ["10-31 00:30", "11-01 01:30"]);
    }

    #[test]
    fn weekdays_count_as_in_a_crontab() {
        let next = |cron| firings(cron, "UTC", "2027-01-08T10:00:00.5Z", 1).remove(0);
        let expected = ["01-11 09:00", "01-10 09:00", "01-10 09:00"];
        assert_eq!(["0 9 * * 1-5", "0 9 * * 0", "0 9 * * 7"].map(next), expected);
    }
}
