package bridge

// Routes returns the method and path of every route.
func (b *Bridge) Routes() (all [][2]string) {
	for _, route := range b.router.Routes() {
		all = append(all, [2]string{route.Method, route.Path})
	}
	return all
}
