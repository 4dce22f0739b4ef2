module: "example.com/migration"
language: version: "v0.16.0"
