# Needs: a model (`piflowctl doctor` checks it) and curl.
# Try:   piflowctl run file-and-research --arg message_text='Exports time out above 10,000 rows'
#
# Tickets are Markdown files in tickets/. To use your tracker, add its MCP server to .mcp.json and
# name its tools in `file` and `record`; `piflowctl tools` shows their arguments.
flow:
  name: file-and-research
  description: File a ticket, research it, and add the findings
  trigger: telegram_command
  trigger_config:
    command: /investigate
  context_schema:
    - name: message_text
      type: string
      required: true
  tool_allowlist:
    - skill.intent-parser
    - skill.margot-bridge
    - skill.tickets
    - skill.telegram-draft-for-review
  max_runtime_minutes: 30
  steps:
    - id: classify
      tool: skill.intent-parser
      args:
        message_text: "{{ctx.message_text}}"
    - id: file
      tool: skill.tickets
      args:
        subcommand: new
        title: "{{classify.output.fields.title_hint}}"
        text: "{{ctx.message_text}}"
    - id: research
      tool: skill.margot-bridge
      idempotent: true
      args:
        topic: "{{ctx.message_text}}"
        time_budget: quick
    - id: record
      tool: skill.tickets
      args:
        subcommand: append
        number: "{{file.output.number}}"
        title: Research of {{date}}
        text: "{{research.output.summary}}"
    - id: draft
      tool: skill.telegram-draft-for-review
      args:
        draft_text: |-
          Filed {{file.output.path}}: {{classify.output.fields.title_hint}}

          {{research.output.summary}}
        destination_chat_id: "{{ctx.original_chat_id}}"
        originating_intent_id: "{{ctx.intent_id}}"
