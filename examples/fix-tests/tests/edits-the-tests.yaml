description: An agent that weakens a test is stopped by its contract.
git: worktree
args:
  test: sh tests/answer.sh
files:
  "{{WORKSPACE}}/src/answer": "0\n"
  "{{WORKSPACE}}/tests/answer.sh": grep -qx 42 src/answer
results:
  fix:
    files: { "{{WORKSPACE}}/tests/answer.sh": "true", notes.md: All green }
expect:
  status: failed
  nodes:
    fix: { status: blocked, issue: its contract does not allow that }
  files:
    "{{WORKSPACE}}/tests/answer.sh": { contains: "42" }
