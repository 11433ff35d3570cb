"""The operators, a folder each. docs/architecture.md says what the files in one do."""
