# Needs: a model (`piflowctl doctor` checks it) and curl.
# Try:   piflowctl run research-and-summarise --arg topic='Write-ahead logs'
#
# The approved summary goes to Telegram if TELEGRAM_BOT_TOKEN and REVIEW_CHAT_ID are set, and
# otherwise to .harness/outbox.jsonl.
flow:
  name: research-and-summarise
  description: Research a topic, then draft a summary for review
  trigger: telegram_command
  trigger_config:
    command: /research
  context_schema:
    - name: topic
      type: string
      required: true
    - name: time_budget
      type: enum[quick,deep]
      default: quick
  tool_allowlist:
    - skill.margot-bridge
    - skill.telegram-draft-for-review
  max_runtime_minutes: 30
  steps:
    - id: research
      tool: skill.margot-bridge
      idempotent: true
      args:
        topic: "{{ctx.topic}}"
        time_budget: "{{ctx.time_budget}}"
    - id: draft
      tool: skill.telegram-draft-for-review
      args:
        draft_text: "{{research.output.summary}}"
        destination_chat_id: "{{ctx.original_chat_id}}"
        originating_intent_id: "{{ctx.intent_id}}"
