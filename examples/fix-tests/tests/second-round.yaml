description: The first fix is wrong, so the agent gets another round.
git: worktree
args:
  test: sh tests/answer.sh
files:
  "{{WORKSPACE}}/src/answer": "0\n"
  "{{WORKSPACE}}/tests/answer.sh": grep -qx 42 src/answer
results:
  fix:
    files: { "{{WORKSPACE}}/src/answer": "41\n", notes.md: First try }
  fix-r2:
    files: { "{{WORKSPACE}}/src/answer": "42\n", notes.md: Off by one }
expect:
  nodes: { verify: blocked, verify-r2: ok, fix-r3: skipped }
  files:
    "{{WORKSPACE}}/src/answer": "42\n"
