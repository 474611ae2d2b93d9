description: Code that fails the tests is mended in a second round, and applied after a yes.
git: repository
args: { task: Answer 42, test: sh tests/answer.sh }
files:
  "{{WORKSPACE}}/src/answer": "0\n"
results:
  plan: { files: { plan.md: "## Interface\n## Code\n## Tests\n" } }
  tests: { files: { tree/tests/answer.sh: grep -qx 42 src/answer, tests/notes.md: One test } }
  code: { files: { tree/src/answer: "41\n", code/notes.md: First try } }
  code-r2: { files: { tree/src/answer: "42\n", code/notes.md: Off by one } }
  verify-judge:
    files: { _judge/verify/verdict.json: { verdict: pass } }
    return: { verdict: pass }
answers: { approve: true }
expect:
  nodes: { verify: blocked, verify-r2: ok, apply: ok }
  files:
    "{{WORKSPACE}}/src/answer": "42\n"
