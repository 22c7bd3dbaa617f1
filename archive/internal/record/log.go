package record

import "slices"

// Log is a subject's details, in the order in which they were appended.
type Log []*Detail

// End returns the id of the last step, or 0.
func (l Log) End() int64 {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].ID
}

// Live returns the steps whose items stand once the step with the id last is taken.
func (l Log) Live(last int64) []*Detail {
	retired := map[int64]bool{}
	var live []*Detail
	for _, step := range slices.Backward(l) {
		if step.ID > last {
			continue
		}
		if step.Retires != 0 {
			retired[step.Retires] = true
		}
		if step.Class != "" && !retired[step.ID] {
			live = append(live, step)
		}
	}
	slices.Reverse(live)
	return live
}

// Differ returns the items that live lacks, and the steps of live that items lacks.
func Differ(live []*Detail, items []*Item) (missing []*Item, surplus []*Detail) {
	type name struct{ class, kind, about string }
	unmatched := make(map[name][]*Detail, len(live))
	for _, step := range live {
		key := name{step.Class, step.Kind, step.About}
		unmatched[key] = append(unmatched[key], step)
	}
	matched := make(map[int64]bool, len(live))
	for _, item := range items {
		namesakes := unmatched[name{item.Class, item.Kind, item.About}]
		i := slices.IndexFunc(namesakes, func(step *Detail) bool { return step.Item == *item && !matched[step.ID] })
		if i < 0 {
			missing = append(missing, item)
			continue
		}
		matched[namesakes[i].ID] = true
	}
	for _, step := range live {
		if !matched[step.ID] {
			surplus = append(surplus, step)
		}
	}
	return missing, surplus
}

// Extend appends the steps after which exactly these items stand.
func (l Log) Extend(subject int64, items []*Item, appendRow func(Row) error) (Log, error) {
	missing, surplus := Differ(l.Live(l.End()), items)
	for i := range max(len(missing), len(surplus)) {
		step := &Detail{Subject: subject}
		if i < len(missing) {
			step.Item = *missing[i]
		}
		if i < len(surplus) {
			step.Retires = surplus[i].ID
		}
		if err := appendRow(step); err != nil {
			return nil, err
		}
		l = append(l, step)
	}
	return l, nil
}
