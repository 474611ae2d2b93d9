description: The report counts a repository's files and commits.
git: repository
files:
  "{{WORKSPACE}}/src/main.rs": "// TODO: write it\n"
  "{{WORKSPACE}}/README.md": "# Demo\n"
expect:
  files:
    report.md: { contains: "2 files, and 1 commit by 1 author" }
