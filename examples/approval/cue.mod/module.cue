module: "example.com/approval"
language: version: "v0.16.0"
