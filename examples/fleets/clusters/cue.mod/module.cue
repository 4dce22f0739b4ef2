module: "example.com/clusters"
language: version: "v0.16.0"
