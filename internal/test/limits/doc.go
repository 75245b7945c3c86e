// Package limits has only tests. They try the limits in the docs at the documented figure and just past it.
package limits
