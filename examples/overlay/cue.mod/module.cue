module: "example.com/overlay"
language: version: "v0.16.0"
