// Timoni replaces this file with the merged values, so the instance excludes it.
package main

values: message: "placeholder"
