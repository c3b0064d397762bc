use bookings::Room;

#[test]
fn a_meeting_may_end_as_another_starts() {
    let mut room = Room::default();
    assert!(room.book("14:00", "15:00"));
    assert!(room.book("13:10", "14:00"));
    assert!(!room.book("12:00", "16:00"));
    assert_eq!(room.booked_minutes(), 110);
}

#[test]
fn times_must_exist() {
    assert!(!Room::default().book("09:60", "11:00"));
    assert!(!Room::default().book("23:00", "24:30"));
}
