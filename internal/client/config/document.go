package config

// ReadText returns any text file as a config file is read: as UTF-8 with LF line endings, however it
// was saved. The warnings say what had to be guessed.
func ReadText(path string) (text string, warnings []string, err error) {
	c := &Config{stamps: map[string]stamp{}}
	text, err = c.read(path)
	return text, c.Warnings, err
}
