module: "example.com/sample"
language: version: "v0.16.0"
