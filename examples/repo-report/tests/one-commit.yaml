description: The report counts a repository's commits.
git: repository
files:
  "{{WORKSPACE}}/src/main.rs": "// TODO: write it\n"
  "{{WORKSPACE}}/README.md": "# Demo\n"
expect:
  files:
    report.md: { contains: "and 1 commit by 1 author" }
