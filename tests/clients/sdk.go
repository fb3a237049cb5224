package main

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/google/pprof/profile"
	"github.com/grafana/pyroscope-go"
)

// Reads each profile on its way out, with pprof's own parser.
type tee struct {
	sync.Mutex
	totals   map[string][]int64 // by sample type, one for each upload
	statuses []int
}

func (t *tee) Do(request *http.Request) (*http.Response, error) {
	body := must(io.ReadAll(request.Body))
	request.Body = io.NopCloser(bytes.NewReader(body))
	form := request.Clone(request.Context())
	form.Body = io.NopCloser(bytes.NewReader(body))
	file, _, err := form.FormFile("profile")
	check(err)
	sent := must(profile.Parse(file))
	response := must(http.DefaultClient.Do(request))

	t.Lock()
	defer t.Unlock()
	t.statuses = append(t.statuses, response.StatusCode)
	for kind, total := range totalsOf(sent) {
		t.totals[kind] = append(t.totals[kind], total)
	}
	return response, nil
}

func totalsOf(sent *profile.Profile) map[string]int64 {
	totals := map[string]int64{}
	for i, kind := range sent.SampleType {
		totals[kind.Type] = 0
		for _, sample := range sent.Sample {
			totals[kind.Type] += sample.Value[i]
		}
	}
	return totals
}

func (t *tee) uploads(kind string) int {
	t.Lock()
	defer t.Unlock()
	return len(t.totals[kind])
}

var hoarded [][]byte

//go:noinline
func hoard(mebibytes int) {
	for range mebibytes / 8 {
		hoarded = append(hoarded, make([]byte, 8<<20))
	}
}

//go:noinline
func burn(lock *sync.Mutex) (sum int) {
	lock.Lock()
	defer lock.Unlock()
	for i := range 20_000_000 {
		sum ^= i * i
	}
	return sum
}

func runSDK(url string) {
	runtime.SetMutexProfileFraction(1)
	hoard(64)
	runtime.GC()
	sent := &tee{totals: map[string][]int64{}}
	profiler := must(pyroscope.Start(pyroscope.Config{
		ApplicationName:   "cart",
		Tags:              map[string]string{"region": "eu"},
		ServerAddress:     url,
		BasicAuthUser:     "cart",
		BasicAuthPassword: os.Getenv("TOKEN"),
		HTTPClient:        sent,
		UploadRate:        time.Second,
		ProfileTypes: append(pyroscope.DefaultProfileTypes, pyroscope.ProfileGoroutines,
			pyroscope.ProfileMutexCount, pyroscope.ProfileMutexDuration),
	}))
	var lock sync.Mutex
	for round := 0; round < 10_000 && sent.uploads("inuse_space") < 3; round++ {
		var both sync.WaitGroup
		both.Go(func() { burn(&lock) })
		both.Go(func() { burn(&lock) })
		both.Wait()
	}
	profiler.Flush(true)
	check(profiler.Stop())
	sent.Lock()
	output(map[string]any{"totals": sent.totals, "statuses": sent.statuses})
}

// What a scraper of /debug/pprof/allocs gets, each with its total by sample type.
func printHeaps() {
	var heaps []any
	for range 3 {
		hoard(16)
		runtime.GC()
		var file bytes.Buffer
		check(pprof.Lookup("allocs").WriteTo(&file, 0))
		totals := totalsOf(must(profile.ParseData(file.Bytes())))
		heaps = append(heaps, map[string]any{"file": file.Bytes(), "totals": totals})
	}
	output(heaps)
}
