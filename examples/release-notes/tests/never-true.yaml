description: Notes that fail the fact check twice fail the run.
git: repository
results:
  draft: { files: { notes.md: "- Ten times faster (1a2b3c4)" } }
  fact-check: { files: { verdict.json: { verdict: fail, problems: [Nothing was measured] } } }
  draft-r2: { files: { notes.md: "- Twice as fast (1a2b3c4)" } }
  fact-check-r2: { files: { verdict.json: { verdict: fail, problems: [Still not measured] } } }
expect:
  status: failed
  nodes: { draft-r2: ok, fact-check-r2: blocked }
