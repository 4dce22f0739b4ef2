module: "example.com/command"
language: version: "v0.16.0"
