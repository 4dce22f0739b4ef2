module: "example.com/policies"
language: version: "v0.16.0"
