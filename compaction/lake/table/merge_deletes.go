package table

import "github.com/apache/iceberg-go"

// firstTierPositions is where the lowest tier of position delete files ends. They are joined in tiers as data files are.
const firstTierPositions = 1 << 14

// untidyDeletes returns the delete files that apply to nothing once some data files are removed, and the position
// delete files that are due to be written anew: those that are mostly spent, and those of a full tier.
func (lay *layout) untidyDeletes(removed map[string]bool) (spent, due []*liveFile) {
	type tier struct {
		partition string
		end       int64
	}
	tiers := map[tier][]*liveFile{}
	oldest := lay.oldestSequences(removed)
	for _, file := range lay.deletes {
		if file.content == iceberg.EntryContentEqDeletes {
			if sequence, hasFiles := oldest[file.scope()]; !hasFiles || sequence >= file.sequence {
				spent = append(spent, file)
			}
			continue
		}
		applying := lay.applying(file)
		for location := range applying {
			if removed[location] {
				delete(applying, location)
			}
		}
		switch count := applying.count(); {
		case count == 0:
			spent = append(spent, file)
		case count*2 < file.rows:
			due = append(due, file)
		default:
			t := tier{file.partition, firstTierPositions}
			for count >= t.end {
				t.end *= tierFiles
			}
			tiers[t] = append(tiers[t], file)
		}
	}
	for _, files := range tiers {
		if len(files) >= tierFiles {
			due = append(due, files...)
		}
	}
	return spent, due
}

// oldestSequences returns the lowest sequence number among the data files that stay, by partition and under "" for all.
// A file that the layout omits is newer than any equality delete that could apply to it.
func (lay *layout) oldestSequences(removed map[string]bool) map[string]int64 {
	oldest := map[string]int64{}
	for location, file := range lay.data.All() {
		for _, scope := range []string{"", file.partition} {
			if sequence, seen := oldest[scope]; !removed[location] && (!seen || file.sequence < sequence) {
				oldest[scope] = file.sequence
			}
		}
	}
	return oldest
}
