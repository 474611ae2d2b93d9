description: A briefing that is rejected is not sent, and the run fails.
args: { hours: 72 }
results:
  commits: { return: 1a2b3c4 Mend the leap rule }
  tickets: { return: None are open. }
answers: { draft: reject }
expect:
  status: failed
  nodes:
    commits: { args: { hours: 72 } }
    draft: { issue: rejected }
  files:
    "{{WORKSPACE}}/.harness/outbox.jsonl": false
