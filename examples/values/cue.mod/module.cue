module: "example.com/values"
language: version: "v0.16.0"
