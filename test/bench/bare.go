package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	walCPU          metric = "Broker CPU to produce, without compaction (s/GiB)"
	bareCPU         metric = "A bare program's CPU to read a socket and upload it with minio-go (s/GiB)"
	walOverBare     metric = "The broker's ÷ the bare program's"
	walRateOverBare metric = "The broker's throughput ÷ the bare program's"
	bareFileCPU     metric = "A bare program's CPU to read a socket, checksum it and write a file (s/GiB)"
	logOverBare     metric = "The broker's CPU to produce ÷ that"

	// bareVariable makes this program the bare one. It holds the store's s3.Config, as JSON, or bareToFile.
	bareVariable = "TARN_BENCH_BARE_STORE"
	bareToFile   = "file"
	// The bare program uploads objects of a full flush's size, as many at once as a broker does.
	bareObjectBytes, bareUploads = 8 * mebibyte, 8
)

var bareRows = []row{
	{"bare", diskless, walCPU},
	{"bare", diskless, bareCPU},
	{"bare", diskless, walOverBare},
	{"bare", diskless, walRateOverBare},
	{"bare", classic, bareFileCPU},
	{"bare", classic, logOverBare},
}

func (b *bench) measureAgainstBare(ctx context.Context) error {
	for round := 0; round < b.rounds && b.wants(diskless, walCPU); round++ {
		broker, bare, err := b.besideBare(ctx, diskless, round)
		if err != nil {
			return err
		}
		b.recordAll(diskless, figures{
			walCPU: broker.perGiB(b.sizeMiB), bareCPU: bare.perGiB(b.sizeMiB),
			walOverBare: broker.cpuSeconds / bare.cpuSeconds, walRateOverBare: bare.wallSeconds / broker.wallSeconds,
		})
		broker, bare, err = b.besideBare(ctx, classic, round)
		if err != nil {
			return err
		}
		b.recordAll(classic, figures{bareFileCPU: bare.perGiB(b.sizeMiB), logOverBare: broker.cpuSeconds / bare.cpuSeconds})
	}
	return nil
}

// besideBare gives a broker and the bare program the same number of bytes. The round decides which goes first.
func (b *bench) besideBare(ctx context.Context, s subject, round int) (broker, bare cost, err error) {
	err = b.withCluster(ctx, s, 1, func(c *cluster) error {
		if _, err := c.createTopic(ctx, "bulk", loadPartitions); err != nil {
			return err
		}
		program, address, err := startBare(ctx, c)
		if err != nil {
			return err
		}
		defer program.stop()
		sides := []struct {
			*cluster
			spent *cost
			load  func(mib int) error
		}{
			{c, &broker, func(mib int) error { return c.produceBulk(ctx, "bulk", mib*recordsPerMiB) }},
			{program, &bare, func(mib int) error { return feedBare(address, mib) }},
		}
		for i := range sides {
			side := sides[(i+round)%2]
			if err := errors.Join(side.load(half(b.sizeMiB)), touchMemory(c.dir, 2*b.sizeMiB)); err != nil {
				return err
			}
			*side.spent, err = side.cost(func() error { return side.load(b.sizeMiB) })
			if err != nil {
				return err
			}
		}
		return nil
	}, noCompaction)
	return broker, bare, err
}

// startBare runs the bare program on a cluster's store, if it has one, as the one node of a cluster of its own.
func startBare(ctx context.Context, beside *cluster) (bare *cluster, address string, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, "", err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, "", err
	}
	defer socket.Close()
	self, selfErr := os.Executable()
	config, configErr := []byte(bareToFile), error(nil)
	if beside.store != nil {
		config, configErr = json.Marshal(beside.store.Config)
	}
	dir := filepath.Join(beside.dir, "bare")
	n := &node{dir: dir, command: func() *exec.Cmd {
		cmd := peers.Command(ctx, self)
		cmd.Dir = dir
		cmd.Env, cmd.ExtraFiles = append(os.Environ(), bareVariable+"="+string(config)), []*os.File{socket}
		return cmd
	}}
	if err := errors.Join(selfErr, configErr, os.Mkdir(n.dir, 0o755)); err != nil {
		return nil, "", err
	}
	return &cluster{nodes: []*node{n}}, listener.Addr().String(), n.start()
}

// feedBare returns once the bare program has stored all that it was sent.
func feedBare(address string, mib int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	block := randomBytes(mebibyte)
	for i := 0; i < mib && err == nil; i++ {
		_, err = conn.Write(block)
	}
	if err == nil {
		err = conn.(*net.TCPConn).CloseWrite()
	}
	if err == nil {
		_, err = io.ReadFull(conn, block[:1])
	}
	return err
}

// serveBare is the bare program. It ends when it is killed.
func serveBare(configJSON string) error {
	if configJSON == bareToFile {
		return serveBareFile()
	}
	var config s3.Config
	if err := json.Unmarshal([]byte(configJSON), &config); err != nil {
		return err
	}
	upload, uploadErr := miniotest.BareUploader(config)
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	free := make(chan []byte, bareUploads)
	for range bareUploads {
		free <- make([]byte, bareObjectBytes)
	}
	for err = errors.Join(err, uploadErr); err == nil; {
		var conn net.Conn
		if conn, err = listener.Accept(); err != nil {
			break
		}
		var uploads errgroup.Group
		for i, read := 0, bareObjectBytes; read == bareObjectBytes; i++ {
			buffer := <-free
			read, _ = io.ReadFull(conn, buffer) // It falls short at the end.
			key, data := fmt.Sprintf("bare/%s/%d", conn.RemoteAddr(), i), buffer[:read]
			uploads.Go(func() error {
				defer func() { free <- buffer }()
				return upload(context.Background(), key, data)
			})
		}
		if err = uploads.Wait(); err == nil {
			_, err = conn.Write([]byte{0})
		}
		conn.Close()
	}
	return err
}
