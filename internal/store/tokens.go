package store

// tokenTables are part of format 3.
var tokenTables []string
