module: "example.com/teams"
language: version: "v0.16.0"
