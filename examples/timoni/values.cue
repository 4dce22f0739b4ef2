// The instance's values are laid over these.
package main

values: message: "placeholder"
