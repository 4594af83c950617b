package tasks_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
)

// assign runs the assignor, checks what it promises of every result, and makes the result the members' previous one.
func assign(t *testing.T, subtopologies []tasks.Subtopology, members []tasks.Member, standbys int) (moved int) {
	active, hosts, processes := map[tasks.Task]int{}, map[tasks.Task][]string{}, map[string]bool{}
	var loads []int
	for i, share := range tasks.Sticky(subtopologies, members, standbys) {
		member := &members[i]
		for _, task := range share.Active {
			active[task]++
		}
		for _, task := range slices.Concat(share.Active, share.Standby) {
			require.NotContains(t, hosts[task], member.Process)
			hosts[task] = append(hosts[task], member.Process)
		}
		for _, task := range member.Previous.Active {
			if !slices.Contains(share.Active, task) {
				moved++
			}
		}
		member.Previous, processes[member.Process] = share, true
		loads = append(loads, len(share.Active))
	}
	require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), 1)
	for _, s := range subtopologies {
		copies := 1
		if s.Stateful {
			copies = min(1+standbys, len(processes))
		}
		for partition := range s.Tasks {
			task := tasks.Task{Subtopology: s.ID, Partition: partition}
			require.Equal(t, 1, active[task])
			require.Len(t, hosts[task], copies)
		}
	}
	return moved
}

func TestTasksAreBalancedAndMoveOnlyForBalance(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var subtopologies []tasks.Subtopology
		for id := range 1 + random.IntN(3) {
			subtopologies = append(subtopologies, tasks.Subtopology{ID: fmt.Sprint(id), Tasks: 1 + random.Int32N(9), Stateful: random.IntN(3) > 0})
		}
		var members []tasks.Member
		standbys := random.IntN(3)
		for range 7 {
			members = append(members, tasks.Member{Process: fmt.Sprint(random.IntN(4))})
			moved := assign(t, subtopologies, members, standbys)
			if len(members) > 1 {
				require.Len(t, members[len(members)-1].Previous.Active, moved, "seed %d: only the newcomer's tasks move", seed)
			}
			require.Zero(t, assign(t, subtopologies, members, standbys), "seed %d", seed)
		}
		require.Zero(t, assign(t, subtopologies, members[1:], standbys), "seed %d: those who stay keep theirs", seed)
	}
}

func TestALostTaskGoesToItsStandby(t *testing.T) {
	subtopologies := []tasks.Subtopology{{ID: "0", Tasks: 4, Stateful: true}}
	for lost := range 4 {
		members := []tasks.Member{{Process: "a"}, {Process: "b"}, {Process: "c"}, {Process: "d"}}
		assign(t, subtopologies, members, 1)
		task := members[lost].Previous.Active[0]
		members = slices.Delete(members, lost, lost+1)
		heir := slices.IndexFunc(members, func(m tasks.Member) bool { return slices.Contains(m.Previous.Standby, task) })
		assign(t, subtopologies, members, 1)
		require.Contains(t, members[heir].Previous.Active, task)
	}
}

func TestFewTasksAreSpreadOverProcesses(t *testing.T) {
	members := []tasks.Member{{Process: "a"}, {Process: "a"}, {Process: "b"}, {Process: "b"}}
	assign(t, []tasks.Subtopology{{ID: "0", Tasks: 2}}, members, 0)
	require.Len(t, members[0].Previous.Active, 1)
	require.Len(t, members[2].Previous.Active, 1)
}
