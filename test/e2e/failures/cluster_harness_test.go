package failures

import (
	"net/http"
	"time"

	"github.com/tarnlog/tarn/test/tarntest"
)

// electionTimeout is the default of controller.quorum.election.timeout.ms.
const electionTimeout = time.Second

func isReady(c *tarntest.Cluster, id int) bool {
	response, err := http.Get(c.URL(id) + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
