// Command cristatus prints all that a CRI socket tells about a container. crictl will not print an answer that lacks the image.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func main() {
	endpoint := flag.String("endpoint", "", "the socket, as unix://PATH")
	id := flag.String("id", "", "the container's ID")
	flag.Parse()
	connection, err := grpc.NewClient(*endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	request := &runtimeapi.ContainerStatusRequest{ContainerId: *id, Verbose: true}
	response, err := runtimeapi.NewRuntimeServiceClient(connection).ContainerStatus(context.Background(), request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(response)
}
