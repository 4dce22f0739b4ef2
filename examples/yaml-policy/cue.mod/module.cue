module: "example.com/yaml-policy"
language: version: "v0.16.0"
