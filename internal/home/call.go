package home

import "context"

// operation is something that is asked of a tenant's home.
type operation[In, Out any] struct {
	name string
	run  func(context.Context, *seat, In) (Out, error)
}

func define[In, Out any](name string, run func(context.Context, *seat, In) (Out, error)) operation[In, Out] {
	return operation[In, Out]{name, run}
}

func (o operation[In, Out]) do(ctx context.Context, h *Home, in In) (out Out, err error) {
	s, err := h.find(ctx)
	if err != nil {
		return out, err
	}
	return o.run(ctx, s, in)
}
