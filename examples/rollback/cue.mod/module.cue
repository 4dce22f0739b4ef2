module: "example.com/rollback"
language: version: "v0.16.0"
