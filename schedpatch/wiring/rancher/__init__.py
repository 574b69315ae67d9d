"""What k3s and RKE2 share: a server whose settings name the scheduler's flags."""
