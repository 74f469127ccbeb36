// Sums three numbers over the ranks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	pb "example/offramp/v1"
	"google.golang.org/grpc"
)

func main() {
	rank, size := flag.Uint("rank", 0, "this rank"), flag.Uint("size", 1, "how many ranks")
	flag.Parse()
	agent, err := grpc.Dial("unix://"+os.Getenv("OFFRAMP_SOCKET"), grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	sum, err := pb.NewCollectivesClient(agent).Call(context.Background(), &pb.CallRequest{
		Group: "go", Rank: uint32(*rank), Size: uint32(*size), Rendezvous: os.Getenv("OFFRAMP_RENDEZVOUS"),
		Collective: pb.Collective_COLLECTIVE_ALLREDUCE, Values: []float64{1, 2, float64(*rank)}, LeaseSeconds: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum.Values)
}
