module: "example.com/freeze"
language: version: "v0.16.0"
