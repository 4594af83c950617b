package quorum

import "encoding/binary"

// Raft stores a vote with two calls, the term and then the candidate. If only the first reached the
// disk, the candidate of the vote before would seem to have this term's, and would be granted it with
// no look at its log. So the store keeps the term in memory until it has the candidate, and writes
// both as one value under the term's key.
const (
	voteTermKey      = "LastVoteTerm"
	voteCandidateKey = "LastVoteCand"
)

// nobody stands for the candidate of a vote that is spent, but is not known to be anyone's.
const nobody = "nobody"

// storeVote stores the vote whose term raft has just given.
func (s *store) storeVote(candidate []byte) error {
	vote := binary.AppendUvarint(nil, s.voteTerm.Load())
	vote = append(vote, candidate...)
	return s.space.insist(func() error {
		// After a rollback, a build of format 1 reads the term and looks here for the candidate. This
		// makes it refuse everyone in that term. It is written once, as the value never changes.
		if err := s.write([]byte(voteCandidateKey), []byte(nobody)); err != nil {
			return err
		}
		return s.write([]byte(voteTermKey), vote)
	})
}

// votedFor returns the candidate of the last vote, or nil if there has been none.
func (s *store) votedFor() ([]byte, error) {
	vote, err := s.read([]byte(voteTermKey))
	if err != nil || len(vote) == 0 {
		return nil, err
	}
	_, termBytes := binary.Uvarint(vote)
	if termBytes <= 0 || termBytes == len(vote) {
		// Format 1 stored the term alone, so its candidate may be that of an earlier vote.
		return []byte(nobody), nil
	}
	return vote[termBytes:], nil
}
