package maps

import (
	"encoding/yaml"
	"tool/cli"
)

command: dump: print: cli.Print & {
	text: yaml.MarshalStream([for object in maps {object}])
}
