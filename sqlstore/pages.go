package sqlstore

import "context"

// EachPage visits every page of a list, all at one revision, and returns that revision.
func (s *Store) EachPage(ctx context.Context, query ListQuery, visit func(*Page) error) (int64, error) {
	for {
		page, err := s.List(ctx, query)
		if err != nil {
			return 0, err
		}
		if err := visit(&page); err != nil || page.Next == "" {
			return page.Revision, err
		}
		query.Revision, query.From = page.Revision, page.Next
	}
}
