description: A no leaves the repository as it was.
git: repository
args: { task: Answer 42, test: sh tests/answer.sh }
files:
  "{{WORKSPACE}}/src/answer": "0\n"
results:
  plan: { files: { plan.md: "## Interface\n## Code\n## Tests\n" } }
  tests: { files: { tree/tests/answer.sh: grep -qx 42 src/answer, tests/notes.md: One test } }
  code: { files: { tree/src/answer: "42\n", code/notes.md: Done } }
  verify-judge:
    files: { _judge/verify/verdict.json: { verdict: pass } }
    return: { verdict: pass }
answers: { approve: false }
expect:
  status: failed
  nodes: { approve: blocked, apply: pending }
  files:
    "{{WORKSPACE}}/src/answer": "0\n"
    "{{WORKSPACE}}/tests/answer.sh": false
