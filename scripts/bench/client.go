package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// client does as little as it can with replies, since it shares the processors with the server.
type client struct {
	url, authorization string
	tls                *tls.Config
	http               *http.Client
	style              socketStyle
	// received counts the bytes of all sockets.
	received atomic.Int64
}

func newClient(kubeconfig string) (*client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	c := &client{url: config.Host, authorization: "Bearer " + config.BearerToken}
	if c.tls, err = rest.TLSConfigFor(config); err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: c.tls.Clone(), MaxIdleConnsPerHost: 64, DisableCompression: true}
	c.http = &http.Client{Transport: transport, Timeout: 2 * time.Minute}
	return c, nil
}

func (c *client) call(method, path, contentType, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, c.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {c.authorization}, "Content-Type": {contentType}}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var reply bytes.Buffer
	if _, err = reply.ReadFrom(response.Body); err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s: %.200s", method, path, response.Status, reply.Bytes())
	}
	return reply.Bytes(), err
}

func (c *client) dial(path string) (*websocket.Conn, error) {
	dialer := websocket.Dialer{TLSClientConfig: c.tls, HandshakeTimeout: time.Minute, ReadBufferSize: 1024, WriteBufferSize: 128}
	dialer.EnableCompression = c.style.compressed
	dialer.NetDialContext = dialCounted(&c.received)
	header := http.Header{"Authorization": {c.authorization}, "Origin": {c.url}}
	conn, response, err := dialer.Dial("wss"+strings.TrimPrefix(c.url, "https")+path, header)
	if err != nil {
		return nil, err
	}
	return conn, response.Body.Close()
}

func (c *client) watch(path string) (*websocket.Conn, error) {
	if !c.style.multiplexed {
		return c.dial(path)
	}
	conn, err := c.dial("/watch")
	if err != nil {
		return nil, err
	}
	return conn, conn.WriteJSON(map[string]string{"id": "a", "watch": path})
}

// parallelize runs do(0) to do(count-1) on some workers, and stops at the first error.
func parallelize(count, workers int, do func(i int) error) error {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	var taken atomic.Int64
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for i := int(taken.Add(1)); i <= count && ctx.Err() == nil; i = int(taken.Add(1)) {
				if err := do(i - 1); err != nil {
					stop(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
