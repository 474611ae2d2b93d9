# Needs: a model (`piflowctl doctor` checks it).
# Try:   piflowctl run post-meeting-summary --arg transcript="$(cat meeting.txt)"
#
# Under `piflowctl serve`, post {"transcript": "…"} to /webhooks/meeting with the server's token.
flow:
  name: post-meeting-summary
  description: Summarise a meeting, and file a ticket for each action
  trigger: webhook
  trigger_config:
    webhook_path: meeting
  context_schema:
    - name: transcript
      type: string
      required: true
  tool_allowlist:
    - skill.meeting-notes
    - skill.tickets
    - skill.telegram-draft-for-review
  max_runtime_minutes: 15
  steps:
    - id: notes
      tool: skill.meeting-notes
      args:
        transcript: "{{ctx.transcript}}"
    - id: draft
      tool: skill.telegram-draft-for-review
      args:
        draft_text: "{{notes.output.summary}}"
        destination_chat_id: "{{ctx.original_chat_id}}"
    # A rejected summary ends the run, so its actions are not filed.
    - id: file
      tool: skill.tickets
      for_each: "{{notes.output.actions}}"
      args:
        subcommand: new
        title: "{{item.title}}"
        text: |-
          Owner: {{item.owner}}

          {{item.detail}}
