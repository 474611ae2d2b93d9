# Needs: git. It calls no model.
# Try:   piflowctl run morning-briefing --arg hours=72
#
# `piflowctl serve` starts it every day at 07:00, by this machine's clock unless you add a
# `timezone` beside `cron`.
flow:
  name: morning-briefing
  description: Draft a briefing of new commits and open tickets
  trigger: cron
  trigger_config:
    cron: "0 7 * * *"
  context_schema:
    - name: hours
      type: int
      default: 24
  tool_allowlist:
    - skill.recent-commits
    - skill.tickets
    - skill.telegram-draft-for-review
  max_runtime_minutes: 5
  parallel: true
  steps:
    - id: commits
      tool: skill.recent-commits
      idempotent: true
      args:
        hours: "{{ctx.hours}}"
    - id: tickets
      tool: skill.tickets
      idempotent: true
      args:
        subcommand: list
    - id: draft
      tool: skill.telegram-draft-for-review
      args:
        draft_text: |-
          Briefing for {{date}}

          Commits of the last {{ctx.hours}} hours:
          {{commits.output}}

          Open tickets:
          {{tickets.output}}
        destination_chat_id: "{{ctx.original_chat_id}}"
