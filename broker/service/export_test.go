package service

import "time"

// Grace is what the first tenant would give its firings if it stepped down now.
func (s *Service) Grace() time.Duration { return s.opened()[0].grace() }
