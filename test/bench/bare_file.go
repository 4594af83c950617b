package main

import (
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"
)

// serveBareFile is the bare program for classic topics. It writes each connection's bytes to a new file, in pieces of a
// full batch's size, and checksums them on the way.
func serveBareFile() error {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	piece, castagnoli := make([]byte, mebibyte), crc32.MakeTable(crc32.Castagnoli)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		file, err := os.CreateTemp(".", "log")
		var crc uint32
		for read := len(piece); read == len(piece) && err == nil; {
			read, _ = io.ReadFull(conn, piece) // It falls short at the end.
			crc = crc32.Update(crc, castagnoli, piece[:read])
			_, err = file.Write(piece[:read])
		}
		if err == nil {
			_, err = conn.Write([]byte{byte(crc)})
		}
		if err = errors.Join(err, file.Close(), conn.Close()); err != nil {
			return err
		}
	}
}
